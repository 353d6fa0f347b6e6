name: wordpress
runtime: nodejs
main: index.ts
