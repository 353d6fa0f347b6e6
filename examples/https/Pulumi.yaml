name: https
runtime: nodejs
main: index.ts
