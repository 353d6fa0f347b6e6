name: container-host
runtime: nodejs
main: index.ts
