-- Removes the content that this edition and format hide, before Quarto's own passes see it.
-- Quarto would evaluate the conditions too, but after the glossary links are made, and it leaves the spaces,
-- paragraphs and list items around a hidden span.
local edition = {}

-- Describes the data of this render. The build writes the file before Quarto starts.
local file = assert(io.open(pandoc.path.join({ quarto.project.directory, "_freeze", "edition.json" }), "rb"))
edition.properties = quarto.json.decode(file:read("a"))
file:close()

local profiles = pandoc.List(quarto.project.profile)
local HIDDEN_CLASSES = {
  [quarto.doc.is_format("typst") and "web-only" or "print-only"] = true,
  answer = profiles:includes("students"),
  solution = profiles:includes("students"),
}

local metadata
local PREDICATES = {
  format = quarto.doc.is_format,
  profile = function(name)
    return profiles:includes(name)
  end,
  meta = function(path)
    local value = metadata
    for key in path:gmatch("[^.]+") do
      value = type(value) == "table" and value[key]
    end
    return value == true
  end,
}

-- Returns whether all of the `when-` and `unless-` attributes hold, and the other attributes.
-- As in Quarto, a repeated attribute matches if any of its values does.
local function evaluate_conditions(attributes)
  local matches, other_attributes = {}, {}
  for name, value in pairs(attributes) do
    local predicate = PREDICATES[name:match("^when%-(.*)") or name:match("^unless%-(.*)")]
    if predicate then
      matches[name] = matches[name] or predicate(value)
    else
      table.insert(other_attributes, { name, value })
    end
  end
  for name, is_match in pairs(matches) do
    if is_match ~= (name:find("^when") ~= nil) then
      return false, other_attributes
    end
  end
  return true, other_attributes
end

local function is_condition_class(class)
  return class == "content-visible" or class == "content-hidden"
end

-- Returns the list of elements that replaces a div or a span.
local function resolve_element(element)
  local classes = element.classes
  for _, class in ipairs(classes) do
    if HIDDEN_CLASSES[class] then
      return {}
    end
  end
  local condition_class, index = classes:find_if(is_condition_class)
  if not condition_class then
    return { element }
  end
  local is_match, attributes = evaluate_conditions(element.attributes)
  if is_match ~= (condition_class == "content-visible") then
    return {}
  end
  classes:remove(index)
  element.attr = pandoc.Attr(element.identifier, classes, attributes)
  return element.attr == pandoc.Attr() and element.content or { element }
end

local SPACE_TAGS = { Space = true, SoftBreak = true }
local EMPHASIS_TAGS = { Emph = true, Strong = true }

-- Whether a space between `left` and `right` would be redundant. Either is nil at an end of the text.
local function is_space_redundant(left, right)
  return not (left and right)
    or SPACE_TAGS[left.t]
    or SPACE_TAGS[right.t]
    or left.t == "Str" and left.text:find("[(%[]$")
    or right.t == "Str" and (right.text .. " "):find("^[.,;:!?)%]]%D")
end

-- Removes the spaces on either side of `index`, where hidden content stood, that have become redundant.
local function close_gap(inlines, index)
  for space_index = index, index - 1, -1 do
    local inline = inlines[space_index]
    if inline and SPACE_TAGS[inline.t] and is_space_redundant(inlines[space_index - 1], inlines[space_index + 1]) then
      inlines:remove(space_index)
    end
  end
end

local function resolve_inlines(inlines)
  local resolved, gap_indices, has_changed = pandoc.Inlines({}), {}, false
  for _, inline in ipairs(inlines) do
    local tag = inline.t
    if tag == "Span" or EMPHASIS_TAGS[tag] and #inline.content == 0 then
      local replacement = tag == "Span" and resolve_element(inline) or {}
      if #replacement == 0 then
        table.insert(gap_indices, 1, #resolved + 1)
      end
      resolved:extend(replacement)
      has_changed = true
    else
      resolved:insert(inline)
    end
  end
  for _, index in ipairs(gap_indices) do
    close_gap(resolved, index)
  end
  return has_changed and resolved or nil
end

local function drop_if_empty(block)
  return #block.content == 0 and {} or nil
end

local function drop_empty_items(list)
  list.content = list.content:filter(function(item)
    return #item > 0
  end)
  return drop_if_empty(list) or list
end

-- Returns `blocks` as this edition shows them. `meta` is the page's metadata, and gains the edition's flags.
function edition.resolve_blocks(blocks, meta)
  for _, flag in ipairs(edition.properties.flags) do
    meta[flag] = true
  end
  metadata = meta
  return blocks:walk({
    Inlines = resolve_inlines,
    Div = resolve_element,
    Para = drop_if_empty,
    Plain = drop_if_empty,
    BulletList = drop_empty_items,
    OrderedList = drop_empty_items,
  })
end

return edition
