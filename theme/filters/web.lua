-- Converts the chapters' markup for the website.
local common = require("common")
local edition = require("edition")
local glossary = require("glossary")
local terms = require("terms")

local GLOSSARY_PAGE = "chapters/glossary"
local BOOK_MODULES = pandoc.List({ "figures", "tables", "explorables" })
local DISCLOSURE_LABELS = { answer = "Answer", hint = "Hint" }

local function create_html(text)
  return pandoc.RawBlock("html", text)
end

local function escape_html(text)
  return (text:gsub('[&<>"]', { ["&"] = "&amp;", ["<"] = "&lt;", [">"] = "&gt;", ['"'] = "&quot;" }))
end

local function resolve_url(path)
  return quarto.project.offset .. "/" .. path
end

local function add_script(name)
  quarto.doc.add_html_dependency({ name = name, scripts = { { path = "../web/" .. name .. ".js", afterBody = true } } })
end

-- Each page is a separate Pandoc run, so each reads the glossary's source, if the book lists that page.
local function read_glossary_entries(meta)
  local is_listed = pandoc.List(meta.book.render):find_if(function(item)
    return item.file and pandoc.utils.stringify(item.file) == GLOSSARY_PAGE .. ".qmd"
  end)
  if not is_listed then
    return {}
  end
  local file = assert(io.open(pandoc.path.join({ quarto.project.directory, GLOSSARY_PAGE .. ".qmd" }), "rb"))
  -- The meanings are not needed, and are most of the time to parse it.
  local source = file:read("a"):gsub("\n: [^\n]*", "\n: x")
  file:close()
  return glossary.list_entries(edition.resolve_blocks(pandoc.read(source, "markdown").blocks, meta))
end

-- Quarto folds a cell's code. A single call of the book's own functions teaches nothing, and is omitted.
local function omit_trivial_code(cell)
  local code, index = common.find_code(cell)
  if code and BOOK_MODULES:includes(code.text:match("^(%a+)%.[%w_]+%b()%s*$")) then
    cell.content:remove(index)
    return cell
  end
end

local function convert_div(div)
  local class = div.classes[1]
  if div.classes:includes("cell") then
    return omit_trivial_code(div)
  elseif class == "glossary" then
    return glossary.write_html(div)
  elseif DISCLOSURE_LABELS[class] then
    -- The keyboard cannot open Quarto's collapsible callout.
    div.content:insert(1, create_html("<details><summary>" .. DISCLOSURE_LABELS[class] .. "</summary>"))
    div.content:insert(create_html("</details>"))
    return div
  elseif common.BLOCK_TITLES[class] then
    div.content:insert(1, create_html('<p class="block-title">' .. common.BLOCK_TITLES[class] .. "</p>"))
    return #div.content > 1 and div or {}
  end
end

local function convert_link(link)
  if link.target:find("^#term%-") then
    link.target = resolve_url(GLOSSARY_PAGE .. ".html") .. link.target
  elseif link.target:find("^[^:]*%.ipynb$") then
    -- A download: Quarto would look for a page of that name, and a browser would display its JSON.
    link.attributes = { download = "", ["data-noresolveinput"] = "true" }
  end
  return link
end

-- great-tables derives ids from the labels, and those repeat across a page. `scope` already serves screen readers.
local function remove_ids(cell_tag)
  return cell_tag:find('class="gt_') and (cell_tag:gsub(' id="[^"]*"', ""):gsub(' headers="[^"]*"', ""))
end

local function convert_raw_block(raw)
  if common.is_explorable(raw) then
    add_script("explorables")
  elseif raw.text:find("^<search ") then
    add_script("ranking")
  elseif common.has_table(raw) then
    return create_html('<div class="table-scroll">' .. raw.text:gsub("<t[hd] [^>]*>", remove_ids) .. "</div>")
  end
end

local function add_edition_banner()
  local banner = '<div class="edition%s"><p>%s</p><a href="%s">PDF handout</a></div>'
  local class = edition.properties.simulated and " simulated" or ""
  local label = escape_html(edition.properties.label)
  quarto.doc.include_text("before-body", banner:format(class, label, resolve_url("handout.pdf")))
end

function Pandoc(doc)
  add_edition_banner()
  -- Quarto's search index splits a page's first section in two and drops its heading, so the first one is empty.
  quarto.doc.include_text("before-body", "<section hidden></section>")
  pandoc.List({ "keyboard", "scrolling", "search" }):map(add_script)

  local blocks = common.normalize_workshops(edition.resolve_blocks(doc.blocks, doc.meta))
  if #glossary.list_entries(blocks) == 0 then
    blocks = terms.link_first_uses(blocks, read_glossary_entries(doc.meta))
  end
  doc.blocks = blocks:walk({ Div = convert_div, Link = convert_link, RawBlock = convert_raw_block })
  return doc
end
