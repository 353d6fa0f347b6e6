name: postgres-pair
runtime: nodejs
main: index.ts
