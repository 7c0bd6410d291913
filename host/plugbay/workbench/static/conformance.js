// The Conformance view: one package on both tracks, side by side.

import { ask, on } from "./api.js";
import { attempt, badge, button, empty, fill, folded, form, h, labelled, select } from "./dom.js";
import { progressBar } from "./progress.js";
import { count } from "./words.js";

const RULES = "rules of ";
const VERDICTS = ["passed", "varies", "skipped", "failed"];

export function conformanceView(element) {
  const [ref, trouble, report, progress] = [
    select([]),
    h("div"),
    h("div.stack.loose"),
    progressBar(),
  ];
  const examples = h("input", { type: "number", value: 20, min: 0, max: 1000 });
  const seed = h("input", { type: "number", value: 0, min: 0 });
  const stop = button("Stop", () => ask("report.stop").catch(() => {}), "", { hidden: true });
  const run = attempt(trouble, async () => {
    if (!ref.value) throw { message: "No package is installed." };
    const params = { ref: ref.value, examples: examples.valueAsNumber, seed: seed.valueAsNumber };
    await ask("report.run", params).catch(
      (error) => error.code === "stopped" || Promise.reject(error),
    );
  });

  function show(latest) {
    const isRunning = latest?.state === "running";
    stop.hidden = !isRunning;
    if (isRunning) progress.show({ message: "Installing it on both hosts" });
    else progress.hide();
    const why =
      "It plays the package's cases and generated calls on both tracks, in throwaway homes.";
    fill(report, latest ? !isRunning && sections(latest) : empty("No report yet", why));
  }

  on("report", show);
  on("report.progress", (r) => progress.show({ message: `${r.count}: ${r.group}, ${r.name}` }));
  const fields = [labelled("Package", ref), labelled("Examples", examples), labelled("Seed", seed)];
  const controls = h("div.row.wrap.bottom", fields, h("button.pb-button.pb-primary", "Run"), stop);
  fill(
    element,
    h(
      "div.page.conformance",
      h("div.card", form(run, controls, progress.element, trouble)),
      report,
    ),
  );

  return attempt(trouble, async () => {
    const [{ packages }, chosen] = [await ask("shelf"), ref.value];
    fill(
      ref,
      packages.map((p) => h("option", { value: p.ref, selected: p.ref === chosen }, p.ref)),
    );
    show(await ask("report.latest"));
  });
}

function sections({ ref, state, seed, hosts, results }) {
  const rules = results.filter((each) => each.group.startsWith(RULES));
  const trials = Map.groupBy(
    results.filter((r) => !rules.includes(r)),
    (each) => each.group,
  );
  const verdict = badge(state, state === "stopped" ? "cancelled" : state);
  const groups = [...trials].map(([name, members]) => group(name, members, hosts));
  return [
    h("header.row.wrap", h("h2", ref), verdict, h("span.help.end", `seed ${seed}`), tally(results)),
    h("div.card.stack", h("h3", "Both hosts, compared"), groups),
    rules.length > 0 && h("div.card.stack", h("h3", "The rules, on each host"), ruleTable(rules)),
  ];
}

const tally = (results) =>
  VERDICTS.map((verdict) => {
    const found = results.filter((each) => each.verdict === verdict).length;
    return found > 0 && badge(`${count(found)} ${verdict}`, verdict);
  });

function group(name, members, hosts) {
  const worstFirst = (a, b) => VERDICTS.indexOf(b.verdict) - VERDICTS.indexOf(a.verdict);
  const rows = () => members.toSorted(worstFirst).map((each) => trial(each, hosts));
  const isOpen = members.some((each) => each.verdict === "failed");
  return folded([h("span.grow", name), tally(members)], () => h("ul.trials", rows()), isOpen);
}

function trial({ name, verdict, lines }, hosts) {
  const split = lines.map((line) => sides(line, hosts));
  const byField = Map.groupBy(split.filter(Boolean), ([field]) => field);
  const rows = [...byField].map(([field, found]) => {
    const cell = (side) =>
      h(
        "td",
        found.map((each) => each[side] && h("p", each[side])),
      );
    return h("tr", h("td", field), cell(1), cell(2));
  });
  const head = h(
    "thead",
    h(
      "tr",
      ["Field", ...hosts].map((title) => h("th", title)),
    ),
  );
  return h(
    "li.stack",
    h("div.row", h("span.grow", name), badge(verdict)),
    rows.length > 0 && h("table.sides", head, h("tbody", rows)),
    lines.filter((_, at) => !split[at]).map((line) => h("p.help.text", line)),
  );
}

/** A line about one host, or about a difference, as [field, first host, second host]. */
function sides(line, [first, second]) {
  const host = [first, second].find((name) => line.startsWith(`${name}: `));
  if (host) {
    const [, field = "", said] = /^(?:((?:call \d+: )?\/\S*): )?(.*)/s.exec(
      line.slice(host.length + 2),
    );
    return host === first ? [field, said, ""] : [field, "", said];
  }
  const [field, both, ...more] = line.split(`: ${first} has `);
  const values = both?.split(`, ${second} has `);
  return values?.length === 2 && !more.length ? [field, ...values] : null;
}

function ruleTable(rules) {
  const hosts = [...new Set(rules.map((each) => each.group))];
  const rows = [...Map.groupBy(rules, (each) => each.name)].map(([name, found]) => {
    const cells = hosts.map((host) => found.find((each) => each.group === host));
    const said = (each) =>
      each && [badge(each.verdict), each.lines.map((line) => h("p.help", line))];
    return h(
      "tr",
      h("th", { scope: "row" }, name),
      cells.map((each) => h("td", said(each))),
    );
  });
  const titles = ["Rule", ...hosts.map((host) => host.slice(RULES.length))];
  return h(
    "table.sides",
    h(
      "thead",
      h(
        "tr",
        titles.map((title) => h("th", title)),
      ),
    ),
    h("tbody", rows),
  );
}
