// Shows the likeliest classes of a picture, according to an ImageNet classifier.
import { loadGraph } from "./idaten/index.js";
import { offered, Panel } from "./panel.js";

// How most ImageNet classifiers were trained to see a picture.
const MEAN = [0.485, 0.456, 0.406];
const DEVIATION = [0.229, 0.224, 0.225];
const CROPPED_SHARE = 0.875;
const USUAL_SIDE = 224;

const section = document.querySelector("#classify");
const [picker, canvas, list] = section.querySelectorAll("#picture, canvas, #classes");
const labels = offered.labels ? (await (await fetch(offered.labels)).text()).split(/\r?\n/) : [];

// The middle of the picture, with its channels first or last as the model has them.
async function readPicture(file, shape) {
  const channelsLast = shape?.[3] === 3;
  const side = (canvas.width = canvas.height = shape?.[2] ?? USUAL_SIDE);
  const picture = await createImageBitmap(file);
  const crop = CROPPED_SHARE * Math.min(picture.width, picture.height);
  const corner = [(picture.width - crop) / 2, (picture.height - crop) / 2];
  const context = canvas.getContext("2d", { willReadFrequently: true });
  context.imageSmoothingQuality = "high";
  context.drawImage(picture, ...corner, crop, crop, 0, 0, side, side);
  canvas.hidden = false;

  const rgba = context.getImageData(0, 0, side, side).data;
  const data = new Float32Array(3 * side * side);
  for (let pixel = 0; pixel < side * side; pixel++) {
    for (let channel = 0; channel < 3; channel++) {
      data[channelsLast ? 3 * pixel + channel : channel * side * side + pixel] =
        (rgba[4 * pixel + channel] / 255 - MEAN[channel]) / DEVIATION[channel];
    }
  }
  return { data, shape: channelsLast ? [1, side, side, 3] : [1, 3, side, side] };
}

function show(logits) {
  const order = [...logits.keys()].sort((a, b) => logits[b] - logits[a]);
  const weights = logits.map((logit) => Math.exp(logit - logits[order[0]]));
  const total = weights.reduce((sum, weight) => sum + weight);
  list.replaceChildren(...order.slice(0, 5).map((index) => {
    const item = document.createElement("li");
    const meter = item.appendChild(document.createElement("meter"));
    meter.value = weights[index] / total;
    item.append(`${(100 * meter.value).toFixed(1)}% ${labels[index] || `class ${index}`}`);
    return item;
  }));
}

const panel = new Panel(section, loadGraph, offered.classifier, () =>
  queueMicrotask(() => (picker.disabled = !panel.model)));

picker.onchange = async () => {
  if (!picker.files[0]) return;
  list.replaceChildren();
  try {
    const { inputs: [input], outputs: [output], run } = panel.model;
    const image = await readPicture(picker.files[0], input.shape);
    const start = performance.now();
    show((await run({ [input.name]: image }))[output.name].data);
    panel.report(`Classified in ${Math.round(performance.now() - start)} ms.`);
  } catch (error) {
    panel.report(error.message, true);
  }
};
