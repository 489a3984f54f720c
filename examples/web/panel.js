// A section of the page that holds one model, from a chosen file or from the page's own folder.

export class Panel {
  model;
  #section;
  #loading;

  // `onChange` is called whenever the model comes or goes.
  constructor(section, load, ownFile, onChange) {
    this.#section = section;
    const open = (source) => source && this.#open(load, source, onChange);
    section.querySelector(".model").onchange = ({ target }) => open(target.files[0]);
    open(ownFile);
  }

  report(text, failed = false) {
    const status = this.#section.querySelector(".status");
    status.textContent = text;
    status.classList.toggle("failed", failed);
  }

  async #open(load, source, onChange) {
    const bar = this.#section.querySelector("progress");
    this.#loading?.abort();
    const { signal } = (this.#loading = new AbortController());
    this.model?.close();
    this.model = undefined;
    onChange();
    bar.hidden = false;
    bar.removeAttribute("value");
    this.report("Loading…");
    const onProgress = ({ loaded, total }) => {
      const isDownloading = loaded !== total;
      if (total && isDownloading) bar.value = loaded / total;
      else bar.removeAttribute("value");
      this.report(isDownloading ? `Downloading: ${Math.round(loaded / 1e6)} MB` : "Preparing…");
    };
    try {
      this.model = await load(source, { onProgress, signal });
      this.report(`Ready: ${this.model.tier} kernels, threads: ${this.model.threads}.`);
    } catch (error) {
      if (signal.aborted) return;
      this.report(error.message, true);
    }
    bar.hidden = true;
    onChange();
  }
}

// What the server offers, as {classifier, labels, chat}.
const listing = await fetch("models.json");
export const offered = listing.ok ? await listing.json() : {};
