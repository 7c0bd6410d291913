// How Markdown looks in the editor, and the model's cursor with what it has just written.

import { h } from "/static/dom.js";
import * as cm from "/static/lib/codemirror/index.js";

const STYLED =
  /^(ATXHeading\d|StrongEmphasis|Emphasis|InlineCode|FencedCode|Link|Blockquote|\w+Mark)$/;
const FRESH_MS = 900;

function styles(editor) {
  const found = [];
  const enter = ({ name, from, to }) => {
    const kind = name.endsWith("Mark") ? "Mark" : name;
    if (STYLED.test(name) && from < to)
      found.push(cm.Decoration.mark({ class: `md-${kind}` }).range(from, to));
  };
  cm.syntaxTree(editor.state).iterate({ ...editor.viewport, enter });
  return cm.Decoration.set(found, true);
}

export const markdown = cm.ViewPlugin.define(
  (editor) => ({
    marks: styles(editor),
    update(update) {
      const isParsed = cm.syntaxTree(update.state) !== cm.syntaxTree(update.startState);
      if (update.docChanged || update.viewportChanged || isParsed) this.marks = styles(update.view);
    },
  }),
  { decorations: (plugin) => plugin.marks },
);

class Caret extends cm.WidgetType {
  eq() {
    return true;
  }

  toDOM() {
    return h("span.note-caret", { "aria-hidden": "true" });
  }
}

/** {ranges, isLive} when it wrote, {isOver} when its run ends, and {} to let old marks lapse. */
export const modelMoved = cm.StateEffect.define();

const caret = cm.Decoration.widget({ widget: new Caret(), side: -1 });

function moved(marks, { ranges = [], isLive, isOver }) {
  const now = performance.now();
  const fresh = cm.Decoration.mark({ class: "note-fresh", at: now });
  const add = ranges
    .filter(({ from, to }) => from < to)
    .map(({ from, to }) => fresh.range(from, to));
  if (isLive) add.push(caret.range(ranges.at(-1).to));
  const filter = (from, to, mark) =>
    mark === caret ? !isLive && !isOver : now - mark.spec.at < FRESH_MS;
  return marks.update({ add, filter, sort: true });
}

export const modelMarks = cm.StateField.define({
  create: () => cm.Decoration.none,
  update: (marks, { changes, effects }) =>
    effects
      .filter((e) => e.is(modelMoved))
      .reduce((all, e) => moved(all, e.value), marks.map(changes)),
  provide: (field) => cm.EditorView.decorations.from(field),
});
