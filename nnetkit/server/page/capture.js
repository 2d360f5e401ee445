// Runs on the browser's audio thread, and hands the microphone's samples to the page.

const PIECE_SECONDS = 0.1;

class Capture extends AudioWorkletProcessor {
  held = [];

  constructor() {
    super();
    this.port.onmessage = () => this.handOver(true); // the page asks for the rest
  }

  handOver(isLast) {
    this.port.postMessage({ samples: Float32Array.from(this.held), isLast });
    this.held = [];
  }

  process([[samples = []]]) {
    this.held.push(...samples);
    if (this.held.length >= PIECE_SECONDS * sampleRate) this.handOver(false);
    return true;
  }
}

registerProcessor("capture", Capture);
