// An action is data, so one can be the argument of another, which runs it with `context.run`.
const { sign, verify } = require("node:crypto");
const { readFileSync } = require("node:fs");
const { ChangeoverError, defineAction, local } = require("changeover");

exports.scanned = defineAction("supply-chain.scanned", async ({ build, scanner }, context) => {
  const built = await context.run(build);
  await context.run(local.run([...scanner, built.stdout.trim()]));
  return built;
});

exports.signed = defineAction("supply-chain.signed", async ({ build, keyFile }, context) => {
  const key = readFileSync(keyFile);
  const image = (await context.run(build)).stdout.trim();
  if (!image.includes("@sha256:"))
    throw new ChangeoverError(`${image} has no digest, so a signature would prove nothing.`);
  return { image, signature: sign(null, Buffer.from(image), key).toString("base64") };
});

exports.checkSignature = defineAction("supply-chain.checkSignature", ({ image, signature, publicKey }) => {
  if (!verify(null, Buffer.from(image), publicKey, Buffer.from(signature, "base64")))
    throw new ChangeoverError(`${image} was not signed with this key.`);
});
