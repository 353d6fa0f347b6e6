name: digitalocean-site
runtime: nodejs
main: index.ts
