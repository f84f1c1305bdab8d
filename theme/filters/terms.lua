-- Links each glossary term to its entry, at the term's first use in a chapter.
local glossary = require("glossary")
local terms = {}

-- Results and captions, folded text, text that its author exempts, and Quarto's own hidden elements.
local SKIPPED_CLASSES = pandoc.List({
  "cell", "answer", "hint", "glossary", "no-autolink", "hidden", "quarto-book-part", "quarto-shortcode__",
})
local WORD = "()([a-z0-9\128-\255]+)()"

-- Lower case, with spaces for hyphens and no multi-byte punctuation. Byte offsets are those of `text`.
local function normalize_text(text)
  return (text:lower():gsub("\226\128.", "..."):gsub("\194\160", ".."):gsub("%-", " "))
end

local function list_forms(term)
  local forms = { term, term .. "s", term .. "es", (term:gsub("y$", "ies")), (term:gsub("ix$", "ices")) }
  -- "Transaction costs" has a singular, and "odds" has none.
  if term:find(" .*s$") then
    table.insert(forms, term:sub(1, -2))
  end
  return forms
end

-- Maps a first word to the forms that start with it, longest first.
local function build_index(entries)
  local index = {}
  for _, entry in ipairs(entries) do
    local term = normalize_text(pandoc.utils.stringify(entry.term))
    for _, form in ipairs(list_forms(term)) do
      local first_word = select(2, form:match(WORD)) or ""
      index[first_word] = index[first_word] or {}
      table.insert(index[first_word], { text = form, entry = entry })
    end
  end
  for _, forms in pairs(index) do
    table.sort(forms, function(a, b)
      return #a.text > #b.text
    end)
  end
  return index
end

-- Whether bytes `first` to `last` of `text` are part of a compound ("signal-to-noise") or a name ("Alpha Corp").
local function is_part_of_phrase(text, first, last)
  return text:sub(first - 1, first - 1) == "-"
    or text:find("^%-", last + 1)
    or text:find("^[A-Z]", first) and text:find("^ [A-Z]", last + 1)
end

-- Returns the whole-word uses of terms in `text`, in order, each with its entry and its byte range.
local function find_uses(text, index)
  local normalized, uses, consumed_until = normalize_text(text), {}, 0
  for first, word in normalized:gmatch(WORD) do
    for _, form in ipairs(first > consumed_until and index[word] or {}) do
      local last = first + #form.text - 1
      if normalized:sub(first, last) == form.text and not normalized:find("^[a-z0-9\128-\255]", last + 1) then
        consumed_until = last
        if not is_part_of_phrase(text, first, last) then
          table.insert(uses, { entry = form.entry, first = first, last = last })
        end
        break
      end
    end
  end
  return uses
end

-- Joins each run of words and spaces into one Str, in which a term of several words can be found.
-- Quarto's later passes then visit far fewer nodes, which saves more time than the links cost.
local function merge_text(inlines)
  local merged, words, previous_tag = pandoc.Inlines({}), {}, nil
  local function flush_words()
    if #words > 0 then
      merged:insert(pandoc.Str(table.concat(words)))
      words = {}
    end
  end
  for _, inline in ipairs(inlines) do
    local tag = inline.t
    -- Quarto expects an equation's label as separate elements: Math, Space, and Str "{#eq-name}".
    if tag == "Str" and not inline.text:find("[{}]") then
      words[#words + 1] = inline.text
    elseif (tag == "Space" or tag == "SoftBreak") and previous_tag ~= "Math" then
      words[#words + 1] = " "
    else
      flush_words()
      merged:insert(inline)
    end
    previous_tag = tag
  end
  flush_words()
  return merged
end

local function skip_element(element)
  return element, false
end

local function skip_marked_element(element)
  local is_float = element.identifier:find("^fig%-") or element.identifier:find("^tbl%-")
  if is_float or element.classes:find_if(function(class) return SKIPPED_CLASSES:includes(class) end) then
    return skip_element(element)
  end
end

-- Returns `blocks` with links to the glossary's `entries`.
function terms.link_first_uses(blocks, entries)
  local index, used_ids = build_index(entries), {}

  local function link_terms(str)
    local text, inlines, start = str.text, pandoc.Inlines({}), 1
    for _, use in ipairs(find_uses(text, index)) do
      if use.entry.is_linked and not used_ids[use.entry.id] then
        used_ids[use.entry.id] = true
        inlines:insert(pandoc.Str(text:sub(start, use.first - 1)))
        inlines:insert(pandoc.Link({ pandoc.Str(text:sub(use.first, use.last)) }, "#" .. use.entry.id))
        start = use.last + 1
      end
    end
    if start > 1 then
      return inlines .. { pandoc.Str(text:sub(start)) }, false
    end
  end

  -- A term in bold is being defined, and needs no link later in the chapter. A bold lead-in defines nothing.
  local function record_definition(strong)
    local text = pandoc.utils.stringify(strong)
    for _, use in ipairs(text:find("[.?:]$") and {} or find_uses(text, index)) do
      used_ids[use.entry.id] = true
    end
    return strong, false
  end

  return blocks:walk({
    traverse = "topdown",
    Inlines = merge_text,
    Str = link_terms,
    Strong = record_definition,
    Link = function(link)
      used_ids[link.target:sub(2)] = true
      return link, false
    end,
    Header = function(header)
      used_ids = header.level == 1 and {} or used_ids
      return header, false
    end,
    Div = skip_marked_element,
    Span = skip_marked_element,
    Cite = skip_element,
    Figure = skip_element,
    Image = skip_element,
    Table = skip_element,
  })
end

return terms
