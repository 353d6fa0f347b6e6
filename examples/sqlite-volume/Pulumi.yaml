name: sqlite-volume
runtime: nodejs
main: index.ts
