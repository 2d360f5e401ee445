// The two sources of audio. Each has a rate, and gives pieces of samples until `signal` aborts.

const FILE_PIECE_SECONDS = 1;

export async function openMicrophone(signal) {
  if (!navigator.mediaDevices) {
    throw new Error("A browser gives the microphone only to pages on localhost or HTTPS.");
  }
  const stream = await navigator.mediaDevices.getUserMedia({ audio: true }).catch((error) => {
    throw new Error(`The microphone cannot be used: ${error.message}.`);
  });
  const context = new AudioContext();
  const close = () => {
    stream.getTracks().forEach((track) => track.stop());
    context.close();
  };
  try {
    await context.audioWorklet.addModule("capture.js");
  } catch (error) {
    close();
    throw error;
  }
  const mono = { channelCount: 1, channelCountMode: "explicit", numberOfOutputs: 0 };
  const capture = new AudioWorkletNode(context, "capture", mono);
  context.createMediaStreamSource(stream).connect(capture);

  const askForRest = () => capture.port.postMessage("stop");
  signal.addEventListener("abort", askForRest);
  stream.getTracks()[0].addEventListener("ended", askForRest); // it was unplugged
  if (signal.aborted) askForRest();
  const messages = new ReadableStream({
    start: (queue) => (capture.port.onmessage = ({ data }) => queue.enqueue(data)),
  }).getReader();

  async function* pieces() {
    while (true) {
      const { samples, isLast } = (await messages.read()).value;
      yield samples;
      if (isLast) return;
    }
  }
  return { rate: context.sampleRate, pieces: pieces(), close };
}

export async function openFile(file, rate, signal) {
  let audio;
  try {
    audio = await new OfflineAudioContext(1, 1, rate).decodeAudioData(await file.arrayBuffer());
  } catch {
    throw new Error(`The browser cannot read ${file.name} as audio.`);
  }
  const samples = meanOfChannels(audio);

  function* pieces() {
    const size = FILE_PIECE_SECONDS * rate;
    for (let start = 0; start < samples.length && !signal.aborted; start += size) {
      yield samples.subarray(start, start + size);
    }
  }
  return { rate, length: samples.length, pieces: pieces(), close() {} };
}

// A channel in opposite phase to the first is turned over, or the two would cancel.
function meanOfChannels(audio) {
  const first = audio.getChannelData(0);
  if (audio.numberOfChannels === 1) return first;
  const mean = new Float32Array(first.length);
  for (let number = 0; number < audio.numberOfChannels; number++) {
    const channel = audio.getChannelData(number);
    const agreement = channel.reduce((sum, sample, at) => sum + sample * first[at], 0);
    const weight = (agreement < 0 ? -1 : 1) / audio.numberOfChannels;
    channel.forEach((sample, at) => (mean[at] += weight * sample));
  }
  return mean;
}

export function as16Bit(samples) {
  return Int16Array.from(samples, (x) => Math.max(-32768, Math.min(32767, Math.round(x * 32768))));
}
