name: web-fleet
runtime: nodejs
main: index.ts
