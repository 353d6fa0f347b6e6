name: linode-site
runtime: nodejs
main: index.ts
