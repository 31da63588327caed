// Writes ../static/widgets.js. With --check, only tells whether it matches the source.
import { buildSync } from "esbuild";
import { readFileSync, writeFileSync } from "node:fs";

const bundled = (entry, options) =>
  buildSync({ entryPoints: [entry], bundle: true, minify: true, write: false, ...options })
    .outputFiles[0].text;

const notices = ["preact", "@dagrejs/dagre", "@dagrejs/graphlib"].map(
  (name) => `${name}\n\n${readFileSync(`node_modules/${name}/LICENSE`, "utf8").trim()}`,
);
const script = bundled("main.tsx", {
  format: "esm",
  target: "es2023",
  legalComments: "none",
  define: { STYLE: JSON.stringify(bundled("style.css")) },
  // The notices travel with the code, since every saved page holds a copy of it.
  footer: { js: `/* This bundle includes:\n\n${notices.join("\n\n\n")}\n*/`.replaceAll("\r", "") },
});

const file = "../static/widgets.js";
if (!process.argv.includes("--check")) writeFileSync(file, script);
else if (readFileSync(file, "utf8") !== script) {
  console.error("static/widgets.js does not match its source; run `make widgets`.");
  process.exit(1);
}
