name: canary
runtime: nodejs
main: index.ts
