// Answers Quarto's search box from Quarto's index with MiniSearch, which tolerates typos and ranks by relevance.
// Quarto's script calls the three global functions at the end of this file by name.
{
  const SITE_URL = new URL(document.querySelector('meta[name="quarto:offset"]').content, location);
  const WORD = /[\p{L}\p{N}]+(?:&\p{L}+)*/gu;
  const STOP_WORDS = new Set(["a", "an", "are", "is", "of", "the", "what"]);
  const SNIPPET_WORD_COUNT = 40;
  const RANKING_PAGE = "chapters/13-ranking.html";

  const splitWords = (text) => text.match(WORD) ?? [];
  const listKeywords = (text) => splitWords(text).filter((word) => !STOP_WORDS.has(word.toLowerCase()));
  const decodeHtml = (html) => new DOMParser().parseFromString(html, "text/html").body.textContent;
  const escapeHtml = (text) => Object.assign(document.createElement("p"), { textContent: text }).innerHTML;
  const isGlossaryEntry = (section) => section.href.includes("#term-");

  // Gives "-ize" and "-ise", and a plural and its singular, the same form.
  const normalizeWord = (word) =>
    word.normalize("NFKC").toLowerCase().replace(/(?<=[iy])z/g, "s").replace(/ies$/, "y").replace(/(?<=..[^s])s$/, "");

  async function loadIndex() {
    const [{ default: MiniSearch }, response] = await Promise.all([
      import(new URL("theme/web/minisearch/minisearch.js", SITE_URL)),
      fetch(new URL("search.json", SITE_URL)),
    ]);
    const index = new MiniSearch({
      idField: "href",
      fields: ["heading", "text"],
      storeFields: ["href", "title", "section", "crumbs", "heading", "text"],
      tokenize: listKeywords,
      processTerm: normalizeWord,
      searchOptions: { combineWith: "AND", prefix: (word) => word.length > 2, boost: { heading: 5 } },
    });
    for (const entry of await response.json()) {
      // Each glossary entry is a section of its own as well.
      if (entry.href.endsWith("#glossary")) continue;
      const heading = (entry.section || entry.title).replace(/^(\d+|[A-Z]\.\d+|\d+\.\d+)\s+/, "");
      index.add({ ...entry, heading, text: decodeHtml(entry.text).replace(entry.section, "").trim() });
    }
    return index;
  }

  // The number of words in the result's heading if the query matches all of them, and otherwise 0.
  function countHeadingMatches({ heading, match }) {
    const words = listKeywords(heading).map(normalizeWord);
    return words.every((word) => Object.hasOwn(match, word)) ? words.length : 0;
  }

  // Returns HTML: the text from shortly before its first match, with the matching words marked.
  function createSnippet({ text, match }) {
    const pieces = text.split(new RegExp(`(${WORD.source})`, "u")); // words have the odd indices
    const isMatch = (piece, index) => index % 2 === 1 && Object.hasOwn(match, normalizeWord(piece));
    const matchIndex = pieces.findIndex(isMatch);
    const start = matchIndex < SNIPPET_WORD_COUNT ? 0 : matchIndex - 12;
    const end = start + 2 * SNIPPET_WORD_COUNT + (start ? 1 : 0);
    const markPiece = (piece, offset) =>
      isMatch(piece, start + offset) ? `<mark class="search-match">${escapeHtml(piece)}</mark>` : escapeHtml(piece);
    return (start ? "…" : "") + pieces.slice(start, end).map(markPiece).join("") + (end < pieces.length - 1 ? "…" : "");
  }

  let indexPromise;

  window.fuseSearch = async (query, _fuse, { limit }) => {
    const index = await (indexPromise ??= loadIndex());
    // Only a word that the book lacks is taken for a typo. Two swapped letters count as two edits.
    const getEditDistance = (word) =>
      index.search(word).length ? 0 : [3, 5, 10].filter((length) => word.length >= length).length;
    const boostDocument = (_id, _word, section) => (isGlossaryEntry(section) ? 2 : 1);
    const results = index
      .search(query, { fuzzy: getEditDistance, boostDocument })
      .sort((a, b) => countHeadingMatches(b) - countHeadingMatches(a))
      .slice(0, limit)
      .map((result) => {
        // Without a "#", Quarto would list a chapter's introduction before its better matches.
        const href = result.href.includes("#") ? result.href : `${result.href}#`;
        return { href, title: result.title, section: result.section, crumbs: result.crumbs, text: createSnippet(result) };
      });
    // Firms are not in the index, so a query that the book lacks also leads to the ranking's finder.
    if (!index.has(RANKING_PAGE) || index.search(query).length) return results;
    const { title, crumbs } = index.getStoredFields(RANKING_PAGE);
    const text = `Look for “${escapeHtml(query)}” among the firms.`;
    return [...results.slice(0, 2), { href: `${RANKING_PAGE}#firm-finder`, title, section: "Find a firm", crumbs, text }, ...results.slice(2)];
  };

  // Highlights the query on the page that a result opens: as whole words only, and without changing the document.
  window.highlight = (query, root) => {
    const phrase = splitWords(query).join("[^\\p{L}\\p{N}]+");
    if (phrase.length < 2 || !CSS.highlights) return;
    const pattern = new RegExp(`(?<![\\p{L}\\p{N}])${phrase}s?(?![\\p{L}\\p{N}])`, "giu");
    const highlight = new Highlight();
    for (const walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT); walker.nextNode(); ) {
      for (const { index, 0: text } of walker.currentNode.data.matchAll(pattern)) {
        const range = new Range();
        range.setStart(walker.currentNode, index);
        range.setEnd(walker.currentNode, index + text.length);
        highlight.add(range);
      }
    }
    CSS.highlights.set("search-query", highlight);
  };
  window.clearHighlight = () => CSS.highlights?.delete("search-query");
}
