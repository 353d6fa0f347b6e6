name: postgres-move
runtime: nodejs
main: index.ts
