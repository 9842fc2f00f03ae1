// Audio worklet that decimates its input and posts the samples to the main thread in blocks.

/** @type {any} TypeScript has no types for a worklet's globals. */
const { AudioWorkletProcessor, registerProcessor } = globalThis;

// 16 ms at 16 kHz, which bounds the latency that buffering adds to a partial query.
const SAMPLES_PER_BLOCK = 256;

class CaptureProcessor extends AudioWorkletProcessor {
  block = new Float32Array(SAMPLES_PER_BLOCK);
  writeIndex = 0;
  readIndex = 0;

  /** @param {{processorOptions: {decimationFactor: number}}} options */
  constructor({ processorOptions }) {
    super();
    this.decimationFactor = processorOptions.decimationFactor;
  }

  /** @param {Float32Array[][]} inputs Indexed by input and channel. Only the first channel is read. */
  process([[samples = new Float32Array()]]) {
    for (; this.readIndex < samples.length; this.readIndex += this.decimationFactor) {
      this.block[this.writeIndex++] = samples[this.readIndex];
      if (this.writeIndex < SAMPLES_PER_BLOCK) continue;
      this.port.postMessage(this.block);
      this.writeIndex = 0;
    }
    this.readIndex -= samples.length;
    return true;
  }
}

registerProcessor("capture", CaptureProcessor);
