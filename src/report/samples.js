// Validation samples, for `report --samples`.

import { element, heading } from "./dom.js";

function sampleTable(samples) {
  const heads = samples[0].fields.map(([title]) => element("th", {}, title));
  const rowOf = ({ fields }) => element("tr", {}, ...fields.map(([, text]) => element("td", { title: text }, text)));
  const head = element("thead", {}, element("tr", {}, ...heads));
  return element("table", {}, head, element("tbody", {}, ...samples.map(rowOf)));
}

function sampleCard({ fields, pictures }) {
  const pictureOf = ([title, base64]) => {
    const image = element("img", { src: `data:image/png;base64,${base64}`, alt: title || "the sample" });
    return element("figure", {}, image, element("figcaption", {}, title));
  };
  const terms = fields.flatMap(([title, text]) => [element("dt", {}, title), element("dd", {}, text)]);
  const className = ["words", "picture", "pictures"][pictures.length];
  return element("article", { className }, element("div", {}, ...pictures.map(pictureOf)), element("dl", {}, ...terms));
}

export function samplesCard(gallery) {
  if (!gallery) return "";
  const { title, note, run, isTable, samples } = gallery;
  const shown = isTable ? [sampleTable(samples)] : samples.map(sampleCard);
  const figures = element("div", { className: "figures" }, ...shown);
  return element("section", { id: "samples" }, heading(title, `of ${run}: ${note}`), figures);
}
