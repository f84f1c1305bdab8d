-- Writes the website's formulas as MathML, in pieces that wrap on a narrow screen.

-- Pandoc's own MathML carries a copy of the TeX, which would show in search results.
local function convert_to_mathml(formula)
  -- It also leaves no space around a function's name: "y ln p" would read "ylnp".
  formula.text = formula.text:gsub("\\ln%f[%A]", "\\,%0\\,"):gsub("\\log%f[^%a_]", "\\,%0\\,")
  local page = pandoc.write(pandoc.Pandoc(pandoc.Plain(formula)), "html", { html_math_method = "mathml" })
  local mathml = page:match("<semantics>(.*)<annotation")
  return mathml and (mathml:match("^<mrow>(.*)</mrow>$") or mathml)
end

local function list_top_level_elements(mathml)
  local elements, depth, start = pandoc.List(), 0, 1
  for closing_slash, self_closing_slash, after in mathml:gmatch("<(/?)[^>]-(/?)>()") do
    depth = depth + (closing_slash == "/" and -1 or self_closing_slash == "/" and 0 or 1)
    if depth == 0 then
      elements:insert(mathml:sub(start, after - 1))
      start = after
    end
  end
  return elements
end

local OPERATORS = pandoc.List({ "=", "≈", "&gt;", "&lt;", "+", "−", "×" })
local OPEN, CLOSE = '<math displaystyle="true">', "</math>"
local BREAK = CLOSE .. OPEN

-- A line may break before an operator or between words. A wide space separates clauses, which break first.
local function insert_breaks(element)
  local operator = element:match("^<mo>(.*)</mo>$")
  local tag, words = element:gsub("</?mrow>", ""):gsub("</?mspace[^>]*>", ""):match("^(<mtext[^>]*>)([^<]*)</mtext>$")
  if OPERATORS:includes(operator) then
    return BREAK .. '<mo form="infix">' .. operator .. "</mo>"
  elseif words then
    return tag .. words:gsub("%s+", "&nbsp;</mtext>" .. BREAK .. tag) .. "</mtext>"
  elseif element:find('^<mspace width="[12]') then
    return CLOSE .. "</span><span>" .. OPEN
  end
  return element
end

function Math(formula)
  local mathml = convert_to_mathml(formula)
  if not mathml then
    return nil
  elseif formula.mathtype == "InlineMath" then
    return pandoc.RawInline("html", "<math>" .. mathml .. "</math>")
  end
  local pieces = table.concat(list_top_level_elements(mathml):map(insert_breaks))
  return pandoc.RawInline("html", '<span class="formula"><span>' .. OPEN .. pieces .. CLOSE .. "</span></span>")
end
