name: aws-site
runtime: nodejs
main: index.ts
