name: etcd
runtime: nodejs
main: index.ts
