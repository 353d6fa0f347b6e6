name: base-image-aws
runtime: nodejs
main: index.ts
