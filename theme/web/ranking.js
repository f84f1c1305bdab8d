// The firm finder on the ranking page. peerbeat/report/downloads.py writes its data, which load on first use.
{
  const MAX_RESULTS = 8;
  const finder = document.querySelector(".firm-finder");
  const [input, status, list] = finder.querySelectorAll("input, [role=status], ul");

  const normalizeText = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
  const formatCount = (count) => count.toLocaleString("en-US");
  const formatSigned = (value) => value.toLocaleString("en-US", { maximumSignificantDigits: 2, signDisplay: "exceptZero" }).replace("-", "−");
  const createElement = (tag, textContent) => Object.assign(document.createElement(tag), { textContent });

  const describeExclusion = (reason, year) =>
    ({
      no_data: `the data have nothing on it for ${year}`,
      no_industry: "it has no industry",
      no_signal: `a signal has no value for ${year}`,
      no_signal_or_universe: `in ${year} it is outside the universe, or a signal has no value`,
      no_market_value: `it has no market value for ${year}`,
      small_firm: `it is among the smallest firms of ${year}, which the audit drops`,
      outlier: "one of its signals is an outlier",
      small_industry: "too few firms of its industry can be ranked",
    })[reason];

  // A script element, because a page that is opened from disk cannot fetch a file.
  async function loadFirms() {
    const src = `${document.querySelector('meta[name="quarto:offset"]').content}ranking-data.js`;
    await new Promise((onload, onerror) => document.head.append(Object.assign(createElement("script"), { src, onload, onerror })));
    const { ranked, unranked, names } = window.rankingData;
    return [...ranked.firm, ...unranked.map(([firm]) => firm)].map((firm, index) => ({
      index,
      title: names[index] ? `${names[index]} (${firm})` : firm,
      identifier: normalizeText(firm),
      text: normalizeText(`${names[index]} ${firm}`),
    }));
  }

  function describeFirm(index) {
    const { year, signals, ranked, unranked } = window.rankingData;
    if (index >= ranked.firm.length) return [`Not ranked: ${describeExclusion(unranked[index - ranked.firm.length][1], year)}.`];
    const probability = ranked.probability[index];
    const chance = Number.isNaN(probability) ? "" : ` Its chance of beating its industry is ${(100 * probability).toFixed(1)}%.`;
    const position = `${formatCount(ranked.position[index])} of ${formatCount(ranked.industry_size[index])}`;
    const contributions = ranked.contributions[index].map((value, signal) => `${signals[signal]} ${formatSigned(value)}`);
    return [
      `Number ${position} in ${ranked.industry[index]}, and in quintile ${ranked.quintile[index]}, where 5 is the top.${chance}`,
      `Contributions: ${contributions.join("; ")}.`,
    ];
  }

  // The firms that hold every word of the query: first an exact identifier, then names that start with it.
  function findMatches(firms, query) {
    const words = query.split(/\s+/);
    const getPriority = ({ identifier, text }) => (identifier === query ? 0 : text.startsWith(query) ? 1 : 2);
    const matches = firms.filter(({ text }) => words.every((word) => text.includes(word)));
    return matches.sort((a, b) => getPriority(a) - getPriority(b));
  }

  let firmsPromise;

  async function showMatches() {
    const firms = await (firmsPromise ??= loadFirms()).catch(() => (firmsPromise = null));
    if (!firms) return (status.textContent = "The list of firms could not be loaded.");
    const query = normalizeText(input.value).trim();
    const matches = query ? findMatches(firms, query) : [];
    const noun = `${window.rankingData.isSimulated ? "simulated " : ""}${matches.length === 1 ? "firm matches" : "firms match"}`;
    const limit = matches.length > MAX_RESULTS ? ` These are the first ${MAX_RESULTS}.` : "";
    status.textContent = query && `${formatCount(matches.length)} ${noun}.${limit}`;
    const createItem = ({ index, title }) => {
      const item = createElement("li");
      item.append(createElement("b", title), ...describeFirm(index).map((text) => createElement("span", text)));
      return item;
    };
    list.replaceChildren(...matches.slice(0, MAX_RESULTS).map(createItem));
  }

  input.addEventListener("focus", showMatches, { once: true });
  input.addEventListener("input", showMatches);
  finder.hidden = false;
  // The site's search links here with the query, which Quarto has already removed from `location`.
  const { hash, searchParams } = new URL(performance.getEntriesByType("navigation")[0].name);
  if (hash === "#firm-finder") input.value = searchParams.get("q") ?? "";
  if (input.value) showMatches();
}
