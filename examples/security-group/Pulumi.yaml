name: security-group
runtime: nodejs
main: index.ts
