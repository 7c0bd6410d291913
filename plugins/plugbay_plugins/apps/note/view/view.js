// A note, in CodeMirror.

import { fill, h } from "/static/dom.js";
import { counted } from "/static/words.js";
import * as cm from "/static/lib/codemirror/index.js";
import { markdown, modelMarks, modelMoved } from "./marks.js";
import { Typing } from "./typing.js";

const QUIET_MS = 2000;
const FADE_MS = 1000;
const OUTLINE_MS = 1000;

export async function open(body, copy) {
  const language = await cm.languages.find((each) => each.name === "Markdown").load();
  const editor = new cm.EditorView({
    doc: copy.text,
    extensions: [
      cm.EditorState.lineSeparator.of("\n"),
      cm.EditorView.clipboardInputFilter.of((text) => text.replace(/\r\n?/g, "\n").toWellFormed()),
      cm.history(),
      cm.keymap.of([...cm.defaultKeymap, ...cm.historyKeymap]),
      cm.highlightSpecialChars(),
      cm.EditorView.lineWrapping,
      cm.placeholder("Write in Markdown…"),
      cm.EditorView.contentAttributes.of({ "aria-label": "Note", "data-entity": "text" }),
      cm.EditorView.domEventHandlers({ blur: () => copy.flush() }),
      cm.EditorView.updateListener.of((update) => update.transactions.forEach(hear)),
      language,
      markdown,
      modelMarks,
    ],
  });
  const typing = (copy.typing = new Typing(editor.state.doc, copy));
  const outline = headings(copy);
  body.append(outline.element, editor.dom);
  let scrolledAt = -Infinity;
  let [isLive, fading] = [false, null];
  for (const name of ["wheel", "touchmove", "pointerdown"]) {
    editor.dom.addEventListener(name, () => (scrolledAt = performance.now()), { passive: true });
  }

  function hear(transaction) {
    if (transaction.docChanged && !transaction.annotation(cm.Transaction.remote)) {
      typing.add(transaction.changes);
    }
  }

  function goTo(line) {
    const at = editor.state.doc.line(Math.min(line, editor.state.doc.lines)).from;
    editor.dispatch({ effects: cm.EditorView.scrollIntoView(at, { y: "start" }) });
    return at;
  }

  /** Others' edits stay out of the undo history, and never take the person's caret or view. */
  function show(changes, isModel) {
    const ranges = [];
    changes.iterChangedRanges((fromA, toA, from, to) => ranges.push({ from, to }));
    const effects = isModel && ranges.length ? [modelMoved.of({ ranges, isLive })] : [];
    const isLeftAlone = !editor.hasFocus && performance.now() - scrolledAt > QUIET_MS;
    if (effects.length && isLeftAlone) {
      effects.push(cm.EditorView.scrollIntoView(ranges.at(-1).to, { yMargin: 40 }));
    }
    editor.dispatch({
      changes,
      effects,
      selection: editor.state.selection.map(changes, 1),
      annotations: [cm.Transaction.remote.of(true), cm.Transaction.addToHistory.of(false)],
    });
    if (!effects.length) return;
    clearTimeout(fading);
    fading = setTimeout(() => editor.dispatch({ effects: modelMoved.of({}) }), FADE_MS);
  }

  copy.on("change", (change) => {
    if (change.isReload) show(typing.reload(copy.text), false);
    else if (!change.isEcho) show(typing.receive(change.edits), change.source === "agent");
    outline.refreshSoon();
  });
  copy.on("presence", (presence) => {
    isLive = /^(acting|paused)/.test(presence?.status);
    if (!isLive) editor.dispatch({ effects: modelMoved.of({ isOver: true }) });
  });
  copy.on("cue", (cue) => cue.line && goTo(cue.line));
  outline.onChoose(
    (line) => (editor.dispatch({ selection: { anchor: goTo(line) } }), editor.focus()),
  );
  return { focus: () => editor.focus(), destroy: () => editor.destroy() };
}

function headings(copy) {
  const list = h("select", { "aria-label": "Go to a heading" });
  const size = h("span.dk-quiet");
  let [timer, drawn] = [null, ""];

  async function refresh() {
    timer = null;
    const found = await copy.request("outline").catch(() => null);
    if (!found || drawn === (drawn = JSON.stringify(found))) return;
    const option = ({ level, text, line }) =>
      h("option", { value: line }, "\u2003".repeat(level - 1) + text);
    fill(list, h("option", { value: "" }, "Headings"), found.map(option));
    list.disabled = !found.length;
  }

  const count = () => (size.textContent = counted(copy.text.length, "character"));
  copy.on("change", count);
  count();
  refresh();
  return {
    element: h("div.dk-tools", size, list),
    refreshSoon: () => (timer ??= setTimeout(refresh, OUTLINE_MS)),
    onChoose: (choose) =>
      list.addEventListener("change", () => {
        if (list.value) choose(Number(list.value));
        list.value = "";
      }),
  };
}
