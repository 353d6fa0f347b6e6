name: zero-one-zero
runtime: nodejs
main: index.ts
