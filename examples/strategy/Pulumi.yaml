name: strategy
runtime: nodejs
main: index.ts
