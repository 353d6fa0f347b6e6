name: image-chain
runtime: nodejs
main: index.ts
