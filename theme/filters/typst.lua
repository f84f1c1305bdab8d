-- Writes Typst source: strings, and a table read from HTML as a call to `data-table` in print/tables.typ.
-- Quarto's own conversion of HTML tables starts a subprocess for each one.
local typst = {}

-- Inside a string nothing is Typst markup. "<" is escaped too, or Quarto would expand a shortcode there.
function typst.quote_string(text)
  local escaped = text:gsub('[\0-\31"\\<]', function(character)
    return ("\\u{%x}"):format(character:byte())
  end)
  return '"' .. escaped .. '"'
end

local function write_array(items)
  return #items == 0 and "()" or "(" .. table.concat(items, ", ") .. ",)"
end

-- great-tables gives each cell an alignment class. In other tables, the labels go left and the values right.
local function get_alignment(cell, x)
  for _, side in ipairs({ "left", "center", "right" }) do
    if cell.classes:includes("gt_" .. side) then
      return side
    end
  end
  return x == 0 and "left" or "right"
end

local function get_text(cell)
  return pandoc.utils.stringify(cell.contents)
end

local function get_role(cell)
  if cell.classes:includes("gt_group_heading") then
    return "group"
  end
  return cell.classes:includes("gt_column_spanner_outer") and "spanner" or "plain"
end

-- A cell that spans rows shifts the cells below it to the right, so each cell gets its column index `x`.
local function write_rows(html_rows)
  local occupied_until = {}
  return write_array(html_rows:map(function(row, y)
    local x = 0
    return write_array(row.cells:map(function(cell)
      while (occupied_until[x] or 0) > y do
        x = x + 1
      end
      local text = typst.quote_string(get_text(cell))
      local fields = '(text: %s, role: "%s", align: %s, x: %d, colspan: %d, rowspan: %d)'
      local cell_source = fields:format(text, get_role(cell), get_alignment(cell, x), x, cell.col_span, cell.row_span)
      for _ = 1, cell.col_span do
        occupied_until[x] = y + cell.row_span
        x = x + 1
      end
      return cell_source
    end))
  end))
end

function typst.write_table(parsed)
  local body = pandoc.List()
  for _, part in ipairs(parsed.bodies) do
    body = body .. part.head .. part.body
  end
  local notes = parsed.foot.rows:map(function(row)
    return typst.quote_string(table.concat(row.cells:map(get_text), " "))
  end)
  local call = "#data-table(%d, title: %s, head: %s, body: %s, notes: %s)"
  local title = typst.quote_string(pandoc.utils.stringify(parsed.caption.long))
  return pandoc.RawBlock("typst", call:format(#parsed.colspecs, title, write_rows(parsed.head.rows), write_rows(body), write_array(notes)))
end

return typst
