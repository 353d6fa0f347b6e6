// A first unit that needs no cloud: each generation is a folder under releases/, and releases/current is the switch.
// Run `changeover up`, edit site/index.html, and run it again. Then take out the <h1> to see a bad release refused.
import { files, local, sh, Unit } from "changeover";

const site = new Unit("site", {
  inputs: { pages: files("./site") },
  build(gen, { pages }) {
    const folder = `releases/${gen.name}`;
    gen.provision("copy", local.run(sh`mkdir -p ${folder} && cp -R ${pages.path}/. ${folder}`));
    const check = sh`grep -q "<h1>" ${folder}/index.html || { echo "index.html has no <h1>"; exit 1; }`;
    gen.verify("has a heading", local.run(check), { retries: 0 });
    gen.activate("link", local.run(sh`ln -sfn ${gen.name} releases/current`));
    gen.retire("remove", local.run(sh`rm -rf ${folder}`));
    return { folder, name: gen.name };
  },
});

site.confirm("current", ({ name }) => local.run(sh`[ "$(readlink releases/current)" = ${name} ]`), { retries: 0 });

export const folder = site.outputs.folder;
