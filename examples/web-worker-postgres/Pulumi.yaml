name: web-worker-postgres
runtime: nodejs
main: index.ts
