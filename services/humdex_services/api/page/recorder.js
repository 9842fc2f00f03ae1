// Records the microphone as PCM samples, so that any prefix can be sent during the recording.

import { fetchContent } from "./api.js";
import { SampleBuffer } from "./sample-buffer.js";

// Each of these filters treats a steady hum as noise.
const AUDIO_CONSTRAINTS = { noiseSuppression: false, autoGainControl: false, echoCancellation: false };
const PERMISSION_DENIED_MESSAGE =
  "The microphone is blocked. Allow it in the browser’s settings for this page, or choose a file.";
/** @type {Record<string, string | undefined>} Keyed by the name of the error from getUserMedia. */
const ERROR_MESSAGES = {
  NotAllowedError: PERMISSION_DENIED_MESSAGE,
  SecurityError: PERMISSION_DENIED_MESSAGE,
  NotFoundError: "No microphone was found. Plug one in, or choose a file.",
};
const DEVICE_ERROR_MESSAGE = "The microphone cannot be used. Close other apps that use it, or choose a file.";
const INSECURE_CONTEXT_MESSAGE =
  "Browsers allow the microphone only over HTTPS. Run “humdex-server phone” and scan its code, or choose a file.";
const WORKLET_ERROR_MESSAGE = "The recorder did not load. Reload the page, or choose a file.";
const NO_SAMPLES_MESSAGE = "The browser gives the page no sound. Check its microphone and speakers, or choose a file.";
const FIRST_SAMPLE_TIMEOUT_MS = 8000;
const WORKLET_PATH = "/page/capture-worklet.js";
// Firefox cannot connect a microphone to a context with another sample rate, so the device's rate is decimated.
const TARGET_SAMPLE_RATE_HZ = 16_000;
// The anti-aliasing filter's cutoff frequency, as a fraction of the decimated sample rate.
const CUTOFF_RATIO = 0.35;
// The Q of each biquad section of an eighth-order Butterworth filter. Web Audio takes a low-pass Q in decibels.
const BUTTERWORTH_Q_DB = [1, 3, 5, 7].map((oddNumber) => -20 * Math.log10(2 * Math.cos((oddNumber * Math.PI) / 16)));

/**
 * Records until `maxDurationS` is reached, `stopSignal` is aborted or the microphone is disconnected.
 * @param {number} maxDurationS
 * @param {AbortSignal} stopSignal
 * @param {(recording: SampleBuffer) => void} onSamples Called after each block that does not fill the buffer.
 */
export async function recordAudio(maxDurationS, stopSignal, onSamples) {
  if (!isSecureContext) throw new Error(INSECURE_CONTEXT_MESSAGE);
  // Safari runs a context only if it is created during the user gesture.
  const context = new AudioContext();
  const decimationFactor = Math.max(1, Math.round(context.sampleRate / TARGET_SAMPLE_RATE_HZ));
  const recording = new SampleBuffer(context.sampleRate / decimationFactor, maxDurationS);
  const stopPromise = new Promise((resolve) => stopSignal.addEventListener("abort", () => resolve(null)));
  const streamPromise = navigator.mediaDevices.getUserMedia({ audio: AUDIO_CONSTRAINTS }).catch((error) => {
    throw new Error(ERROR_MESSAGES[error.name] ?? DEVICE_ERROR_MESSAGE);
  });
  const workletPromise = loadWorklet(context, stopSignal);
  try {
    await Promise.race([Promise.all([streamPromise, workletPromise]), stopPromise]);
    if (stopSignal.aborted) return recording;
    const stream = await streamPromise;
    const { port } = buildAudioGraph(context, stream, decimationFactor);
    const endPromise = new Promise((resolve, reject) => {
      // A context stays suspended if the browser has no audio device to use as its clock.
      setTimeout(() => recording.durationS || reject(new Error(NO_SAMPLES_MESSAGE)), FIRST_SAMPLE_TIMEOUT_MS);
      context.resume().catch(() => {});
      stream.getTracks()[0].onended = resolve;
      port.onmessage = ({ data }) => {
        recording.appendBlock(data);
        if (recording.isFull) resolve(null);
        else onSamples(recording);
      };
    });
    await Promise.race([endPromise, stopPromise]);
    port.onmessage = null;
    return recording;
  } finally {
    context.close();
    // The user may grant the permission after the recording was canceled.
    streamPromise.then(stopTracks, () => {});
  }
}

/**
 * @param {AudioContext} context
 * @param {AbortSignal} signal
 */
async function loadWorklet(context, signal) {
  // addModule has no timeout and does not distinguish an outage from a script error, so the file is fetched first.
  await fetchContent(WORKLET_PATH, { signal });
  await context.audioWorklet.addModule(WORKLET_PATH).catch(() => {
    throw new Error(WORKLET_ERROR_MESSAGE);
  });
}

/** @param {MediaStream} stream */
function stopTracks(stream) {
  for (const track of stream.getTracks()) track.stop();
}

/**
 * Connects `stream` through the anti-aliasing filter to a capture node, and returns that node.
 * @param {AudioContext} context
 * @param {MediaStream} stream
 * @param {number} decimationFactor
 */
function buildAudioGraph(context, stream, decimationFactor) {
  const frequency = (CUTOFF_RATIO * context.sampleRate) / decimationFactor;
  const mono = /** @type {const} */ ({ channelCount: 1, channelCountMode: "explicit" });
  const captureNode = new AudioWorkletNode(context, "capture", { ...mono, processorOptions: { decimationFactor } });
  /** @type {AudioNode} */
  let node = context.createMediaStreamSource(stream);
  for (const Q of BUTTERWORTH_Q_DB) node = node.connect(new BiquadFilterNode(context, { ...mono, frequency, Q }));
  // The capture node outputs silence, but a browser may not process a node that has no path to the destination.
  node.connect(captureNode).connect(context.destination);
  return captureNode;
}
