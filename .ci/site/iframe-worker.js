// Browsers refuse to start a Worker from a file: URL, so there the search worker's script runs in an iframe.
// The file's name stops Zensical from loading its own shim from the network.
if (location.protocol === "file:") {
  window.Worker = class {
    constructor(url) {
      this.iframe = document.createElement("iframe");
      this.iframe.style.display = "none";
      document.body.append(this.iframe);
      this.scope = this.iframe.contentWindow;
      this.scope.postMessage = (data) => setTimeout(() => this.onmessage?.({ data }));
      const script = this.scope.document.createElement("script");
      this.loaded = new Promise((resolve) => script.addEventListener("load", resolve));
      script.src = url;
      this.scope.document.head.append(script);
    }

    postMessage(data) {
      const event = new MessageEvent("message", { data: structuredClone(data) });
      this.loaded.then(() => setTimeout(() => this.scope.dispatchEvent(event)));
    }

    terminate() {
      this.iframe.remove();
    }
  };
}
