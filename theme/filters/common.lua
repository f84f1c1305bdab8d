-- Definitions that the website's filter and the handout's filter share.
local common = {}

common.BLOCK_TITLES = {
  takeaways = "Takeaways",
  investor = "What it means to an investor",
  questions = "Check yourself",
  workshop = "In Python",
  ["workshop-solution"] = "Solution",
}

-- Removes the class by which Quarto and the theme recognize a cell's code, so that it is neither folded nor omitted.
local function unmark_cell_code(code)
  code.classes = code.classes:filter(function(class)
    return class ~= "cell-code"
  end)
  return code
end

local function normalize_workshop(div)
  if div.classes:includes("workshop") then
    -- Quarto would format a div of the class "solution" as a proof.
    div.classes = { div.classes:includes("solution") and "workshop-solution" or "workshop" }
    return div:walk({ CodeBlock = unmark_cell_code })
  end
end

function common.normalize_workshops(blocks)
  return blocks:walk({ Div = normalize_workshop })
end

-- Returns a cell's echoed code block and its index, or nil if it has none.
function common.find_code(cell)
  return cell.content:find_if(function(block)
    return block.t == "CodeBlock" and block.classes:includes("cell-code")
  end)
end

function common.is_explorable(raw)
  return raw.format == "html" and raw.text:find('^<div class="explorable') ~= nil
end

function common.has_table(raw)
  return raw.format == "html" and raw.text:find("<table.*</table>") ~= nil
end

return common
