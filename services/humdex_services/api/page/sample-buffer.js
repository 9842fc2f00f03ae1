// An append-only buffer of mono 16-bit samples, any prefix of which can be encoded as a WAV file.

const FULL_SCALE = 2 ** 15 - 1;
const SILENCE_THRESHOLD_RMS = 0.002;
const WAV_FORMAT_PCM = 1;
const CHANNEL_COUNT = 1;

export class SampleBuffer {
  #samples;
  #sampleCount = 0;
  #sampleRateHz;
  /** Whether every block so far is below SILENCE_THRESHOLD_RMS. */
  isSilent = true;

  /**
   * @param {number} sampleRateHz
   * @param {number} maxDurationS Later samples are discarded.
   */
  constructor(sampleRateHz, maxDurationS) {
    this.#sampleRateHz = sampleRateHz;
    this.#samples = new Int16Array(Math.ceil(sampleRateHz * maxDurationS));
  }

  get durationS() {
    return this.#sampleCount / this.#sampleRateHz;
  }

  get isFull() {
    return this.#sampleCount === this.#samples.length;
  }

  /** @param {Float32Array} block Samples outside -1 to 1 are clipped. */
  appendBlock(block) {
    const startS = this.durationS;
    for (const sample of block.subarray(0, this.#samples.length - this.#sampleCount)) {
      this.#samples[this.#sampleCount++] = Math.round(Math.max(-1, Math.min(1, sample)) * FULL_SCALE);
    }
    this.isSilent &&= this.computeRms(startS, this.durationS) < SILENCE_THRESHOLD_RMS;
  }

  /**
   * Returns the root mean square of the samples from `startS` to `endS`, from 0 to 1.
   * @param {number} startS
   * @param {number} endS
   */
  computeRms(startS, endS) {
    const samples = this.#getSamples(startS, endS);
    return Math.sqrt(samples.reduce((sum, sample) => sum + sample ** 2, 0) / (samples.length || 1)) / FULL_SCALE;
  }

  /** Returns the first `durationS` seconds as a WAV file. */
  encodeWav(durationS = this.durationS) {
    const samples = this.#getSamples(0, durationS);
    const bytesPerSample = samples.BYTES_PER_ELEMENT;
    const formatChunk = buildRiffChunk("fmt ", [
      Uint16Array.of(WAV_FORMAT_PCM, CHANNEL_COUNT),
      Uint32Array.of(this.#sampleRateHz, this.#sampleRateHz * bytesPerSample),
      Uint16Array.of(bytesPerSample, 8 * bytesPerSample),
    ]);
    return buildRiffChunk("RIFF", ["WAVE", formatChunk, buildRiffChunk("data", [samples])]);
  }

  /**
   * @param {number} startS
   * @param {number} endS
   */
  #getSamples(startS, endS) {
    return this.#samples.subarray(Math.round(startS * this.#sampleRateHz), Math.round(endS * this.#sampleRateHz));
  }
}

/**
 * Returns a RIFF chunk. RIFF is little-endian, as typed arrays are on every platform that has a browser.
 * @param {string} chunkId Four ASCII characters.
 * @param {BlobPart[]} parts
 */
function buildRiffChunk(chunkId, parts) {
  const content = new Blob(parts);
  return new Blob([chunkId, Uint32Array.of(content.size), content]);
}
