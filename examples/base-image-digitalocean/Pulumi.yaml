name: base-image-digitalocean
runtime: nodejs
main: index.ts
