name: dns-site
runtime: nodejs
main: index.ts
