name: local-site
runtime: nodejs
main: index.ts
