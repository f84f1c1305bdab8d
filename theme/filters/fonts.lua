-- Names the handout's characters that no font has. Typst prints a box for each, and gives no warning.
local fonts = {}

-- A UTF-8 character beyond the Latin, Greek and Cyrillic alphabets, punctuation and mathematical symbols.
local UNCOMMON_CHARACTER = "[\212-\225\227-\244][\128-\191]+"

-- PDF/A forbids a missing glyph, so Typst reports each one when it compiles `characters` to that standard.
local function find_missing_glyphs(characters)
  return pandoc.system.with_temporary_directory("glyphs", function(directory)
    local path = pandoc.path.join({ directory, "glyphs.typ" })
    pandoc.system.write_file(path, table.concat(characters, " "))
    local command = '"%s" compile --pdf-standard a-2b --diagnostic-format short "%s" 2>&1'
    local process = assert(io.popen(command:format(quarto.paths.typst(), path)))
    local diagnostics = process:read("a")
    process:close()
    return characters:filter(function(character)
      -- Typst escapes a combining or unprintable character.
      local escaped = ("\\u{%x}"):format(utf8.codepoint(character))
      return diagnostics:find('"' .. character .. '"', 1, true) or diagnostics:find(escaped, 1, true)
    end)
  end)
end

function fonts.warn_of_missing_glyphs(doc)
  local characters, is_collected = pandoc.List(), {}
  local function collect_characters(element)
    for character in element.text:gmatch(UNCOMMON_CHARACTER) do
      if not is_collected[character] then
        is_collected[character] = true
        characters:insert(character)
      end
    end
  end
  local filter = {}
  for _, tag in ipairs({ "Str", "Code", "CodeBlock", "RawInline", "RawBlock" }) do
    filter[tag] = collect_characters
  end
  doc:walk(filter)
  local missing = #characters > 0 and find_missing_glyphs(characters) or {}
  if #missing > 0 then
    quarto.log.warning("No installed font has these characters, so the handout prints boxes: " .. table.concat(missing, " "))
  end
end

return fonts
