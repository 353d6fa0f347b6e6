name: hetzner-site
runtime: nodejs
main: index.ts
