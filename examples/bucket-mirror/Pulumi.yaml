name: bucket-mirror
runtime: nodejs
main: index.ts
