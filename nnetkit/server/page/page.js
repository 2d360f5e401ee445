// Sends audio to the server, and shows its answers. Words and file names are only ever set as
// textContent, so a word such as <unk> stays text.

import { as16Bit, openFile, openMicrophone } from "./audio.js";

const element = (id) => document.getElementById(id);
let running = null; // the AbortController of the transcription under way

// `ask(message)` gives the server's answer to a message, or throws its error.
async function connect(rate) {
  const socket = new WebSocket(new URL(".", location).href.replace(/^http/, "ws"));
  const answers = new ReadableStream({
    start(queue) {
      socket.onmessage = ({ data }) => queue.enqueue(JSON.parse(data));
      socket.onclose = () => queue.enqueue({ error: "the connection was lost" });
    },
  }).getReader();
  await new Promise((resolve, reject) => {
    socket.onopen = resolve;
    socket.onerror = () => reject(new Error("The server is full, or it is not running."));
  });
  socket.send(JSON.stringify({ config: { sample_rate: rate, words: true, max_alternatives: 0 } }));

  async function ask(message) {
    socket.send(message);
    const answer = (await answers.read()).value;
    if (answer.error) throw new Error(`The server has stopped listening: ${answer.error}.`);
    return answer;
  }
  return { ask, close: () => socket.close() };
}

async function transcribe(doing, openSource) {
  if (running) return;
  setRunning(new AbortController());
  showStatus("Starting…");
  let source, server;
  try {
    source = await openSource(running.signal);
    server = await connect(source.rate);
    element("lines").replaceChildren();
    showStatus(doing);
    let sent = 0;
    for await (const samples of source.pieces) {
      show(await server.ask(as16Bit(samples)));
      sent += samples.length;
      if (source.length) showProgress(sent / source.length);
    }
    show(await server.ask('{"eof" : 1}'));
    const end = sent < source.length ? "Stopped before the end." : "Done.";
    showStatus(element("lines").children.length ? end : `${end} No words were heard.`);
  } catch (error) {
    showStatus(error.message, true);
  } finally {
    source?.close();
    server?.close();
    setRunning(null);
  }
}

function transcribeFile(files) {
  if (running || !files.length) return;
  if (files.length > 1) return showStatus("Drop one file at a time.", true);
  const [file] = files;
  const rate = Math.max(Number(document.body.dataset.rate), 8000); // the least that browsers take
  transcribe(`Transcribing ${file.name}…`, (signal) => openFile(file, rate, signal));
}

function show(answer) {
  const wasAtEnd = innerHeight + scrollY >= document.documentElement.scrollHeight - 80;
  element("guess").textContent = answer.partial ?? "";
  if (answer.text) {
    const line = document.createElement("li");
    const seconds = Math.floor(answer.result[0].start);
    line.dataset.time = `${Math.floor(seconds / 60)}:${String(seconds % 60).padStart(2, "0")}`;
    line.dir = "auto";
    line.textContent = answer.text;
    element("lines").append(line);
  }
  if (wasAtEnd) element("guess").scrollIntoView({ block: "nearest" });
}

function showStatus(text, failed = false) {
  element("status").textContent = text;
  element("status").classList.toggle("failed", failed);
}

function showProgress(share) {
  element("progress").hidden = false;
  element("progress").value = share;
}

function setRunning(controller) {
  running = controller;
  element("listen").disabled = element("choose").disabled = Boolean(running);
  element("stop").disabled = !running;
  element("progress").hidden = true;
}

element("listen").onclick = () => transcribe("Listening…", openMicrophone);
element("stop").onclick = () => running.abort();
element("choose").onclick = () => element("file").click();
element("file").onchange = ({ target }) => {
  transcribeFile(target.files);
  target.value = ""; // so that the same file can be chosen again
};
document.ondragover = (event) => {
  event.preventDefault();
  event.dataTransfer.dropEffect = running ? "none" : "copy";
  document.body.classList.toggle("dragging", !running);
};
document.ondragleave = () => document.body.classList.remove("dragging");
document.ondrop = (event) => {
  event.preventDefault();
  document.body.classList.remove("dragging");
  transcribeFile(event.dataTransfer.files);
};
