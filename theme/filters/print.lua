-- Converts the chapters' markup to calls to the functions in theme/print.
local common = require("common")
local edition = require("edition")
local fonts = require("fonts")
local glossary = require("glossary")
local terms = require("terms")
local typst = require("typst")

local BLOCK_CLASSES = pandoc.List({ "verdict", "caution", "challenge", "hint", "answer", "ways-in" })

local function create_raw(text)
  return pandoc.RawBlock("typst", text)
end

local function create_call(name, blocks)
  return pandoc.Blocks({ create_raw("#" .. name .. "[") }) .. pandoc.Blocks(blocks) .. pandoc.Blocks({ create_raw("]") })
end

-- Keeps each block for which `predicate(block, next_block)` holds on the page of the next block.
local function mark_lead_ins(blocks, predicate)
  local marked = pandoc.Blocks({})
  for index, block in ipairs(blocks) do
    marked:extend(predicate(block, blocks[index + 1]) and create_call("lead-in", { block }) or { block })
  end
  return marked
end

-- Pandoc reads the HTML, and typst.lua writes its tables.
local function convert_html(block)
  if block.format == "html" then
    return common.is_explorable(block) and {} or pandoc.read(block.text, "html").blocks:walk({ Table = typst.write_table })
  end
end

local function convert_div(div)
  local class = div.classes[1]
  if div.classes:includes("cell") then
    local code, index = common.find_code(div)
    if code then
      div.content:remove(index)
    end
    return div:walk({ RawBlock = convert_html })
  elseif class == "downloads" then
    return {}
  elseif class == "print-only" then
    return div.content
  elseif class == "glossary" then
    return glossary.write_typst(div)
  elseif class == "workshop" or class == "workshop-solution" then
    return create_call("workshop", mark_lead_ins(div.content, function(block, next_block)
      return block.t == "Para" and next_block ~= nil
    end))
  elseif common.BLOCK_TITLES[class] then
    local title = typst.quote_string(common.BLOCK_TITLES[class])
    return #div.content > 0 and create_call(class .. "(" .. title .. ")", div.content) or {}
  elseif BLOCK_CLASSES:includes(class) then
    return create_call(class, div.content)
  end
end

local function convert_raw_block(block)
  return common.has_table(block) and convert_html(block) or nil
end

-- The handout is distributed without the website's other files.
local function convert_link(link)
  if not (link.target:find("^%a+:") or link.target:find("^#") or link.target:find("%.qmd")) then
    return link.content
  end
end

local function is_formula(inline)
  return inline ~= nil and inline.t == "Math" and inline.mathtype == "DisplayMath"
end

-- Starts a new paragraph at each displayed formula, so that its lead-in is a block of its own.
local function split_at_formulas(para)
  local paragraphs = pandoc.List({ pandoc.List() })
  for index, inline in ipairs(para.content) do
    if index > 1 and is_formula(inline) then
      paragraphs:insert(pandoc.List())
    end
    paragraphs[#paragraphs]:insert(inline)
  end
  if #paragraphs > 1 then
    return paragraphs:map(function(inlines)
      return pandoc.Para(inlines)
    end)
  end
end

local function is_lead_in(block, next_block)
  if block.t ~= "Para" or next_block == nil then
    return false
  end
  local before_formula = next_block.t == "Para" and is_formula(next_block.content[1])
  return before_formula or pandoc.utils.stringify(block):find(":$") ~= nil
end

-- The summary is the content between the first heading and the next part or chapter.
local function mark_summary(blocks)
  local function is_chapter(block)
    return block.t == "Header" and block.level == 1 or block.t == "Div" and block.classes:includes("quarto-book-part")
  end
  local _, first = blocks:find_if(is_chapter)
  local _, second = blocks:find_if(is_chapter, (first or 0) + 1)
  if second then
    blocks:insert(second, create_raw("]"))
    blocks:insert(first + 1, create_raw("#summary["))
  end
  return blocks
end

local function write_edition(properties)
  local fields = "(simulated: %s, label: %s, short-label: %s, paper: %s)"
  local texts = pandoc.List({ properties.label, properties.short_label, properties.paper }):map(typst.quote_string)
  return pandoc.RawInline("typst", fields:format(properties.simulated, table.unpack(texts)))
end

function Pandoc(doc)
  local blocks = common.normalize_workshops(edition.resolve_blocks(doc.blocks, doc.meta))
  blocks = terms.link_first_uses(blocks, glossary.list_entries(blocks))
  blocks = blocks:walk({ Div = convert_div, RawBlock = convert_raw_block, Link = convert_link, Para = split_at_formulas })
  doc.blocks = mark_summary(mark_lead_ins(blocks, is_lead_in))
  doc.meta.edition = write_edition(edition.properties)
  fonts.warn_of_missing_glyphs(doc)
  return doc
end
