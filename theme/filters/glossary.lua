-- Reads the definition lists of a `glossary` div, and writes them as one sorted list with an anchor for each term.
local glossary = {}

local function create_entry(term, definitions)
  local slug = pandoc.text.lower(pandoc.utils.stringify(term)):gsub("[%s%p]+", "-"):gsub("%-$", "")
  local is_marked = term[1].t == "Span" and term[1].classes:includes("no-autolink")
  local meaning = pandoc.utils.blocks_to_inlines(definitions[1] or {})
  return { id = "term-" .. slug, term = term, meaning = meaning, is_linked = not is_marked }
end

-- Returns the entries of every `glossary` div in `blocks`, sorted by id.
function glossary.list_entries(blocks)
  local entries = pandoc.List()
  local function add_entries(list)
    for _, item in ipairs(list.content) do
      if #item[1] > 0 then
        entries:insert(create_entry(item[1], item[2]))
      end
    end
  end
  for _, block in ipairs(blocks) do
    if block.t == "Div" and block.classes:includes("glossary") then
      block:walk({ DefinitionList = add_entries })
    end
  end
  entries:sort(function(a, b)
    return a.id < b.id
  end)
  return entries
end

-- Quarto's search index has a separate result for each section of this form.
function glossary.write_html(div)
  local blocks = pandoc.Blocks({})
  for _, entry in ipairs(glossary.list_entries({ div })) do
    local opening = ('<section id="%s" class="level2"><h2 class="no-anchor" aria-level="3">'):format(entry.id)
    local heading = { pandoc.RawInline("html", opening), pandoc.Span(entry.term), pandoc.RawInline("html", "</h2>") }
    blocks:extend({ pandoc.Plain(heading), pandoc.Para(entry.meaning), pandoc.RawBlock("html", "</section>") })
  end
  return pandoc.Div(blocks, { class = "glossary" })
end

function glossary.write_typst(div)
  local function create_raw(text)
    return pandoc.Inlines(pandoc.RawInline("typst", text))
  end
  local entries = glossary.list_entries({ div })
  return entries:map(function(entry, index)
    -- The last entries stay with the references, which alone may be too few for a page.
    local opening = ("#glossary-entry(sticky: %s)["):format(index > #entries - 12)
    local label = (']#label("%s")'):format(entry.id)
    return pandoc.Para(create_raw(opening) .. entry.term .. create_raw("][") .. entry.meaning .. create_raw(label))
  end)
end

return glossary
