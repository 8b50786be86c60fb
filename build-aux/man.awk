# Turns docs/NAME.N.md into a man page:
#     awk -v version=1.0.0 -v date=2027-01-02 -f man.awk docs/fcgilimit.8.md
# It knows "# name(N)", lower headings, paragraphs, flat lists, fenced code, pipe tables,
# `code`, **bold**, *italics* and links. A table's row becomes a tagged paragraph, in which
# the cells between the first and the last are named by their column.
#
# Why not lowdown: it draws tables as boxes, which are too narrow for these long entries, leaves
# the hyphens of options unescaped, and sets code in a font that terminals do not have.

# Not gsub: awks disagree about backslashes in its replacement.
function literal(text, is_code,    out, i, c) {
    out = ""
    for (i = 1; i <= length(text); i++) {
        c = substr(text, i, 1)
        out = out ((c in roff) && (is_code || c == "\\") ? roff[c] : c)
    }
    return out
}

function inline(text,    out, span) {
    out = ""
    while (match(text, /`[^`]+`|\*\*[^*]+\*\*|\*[A-Za-z][^*`]*\*|\[[^]]+\]\([^)]+\)/)) {
        out = out literal(substr(text, 1, RSTART - 1), 0)
        span = substr(text, RSTART, RLENGTH)
        text = substr(text, RSTART + RLENGTH)
        if (span ~ /^`/)
            out = out "\\fB" literal(substr(span, 2, length(span) - 2), 1) "\\fR"
        else if (span ~ /^\*\*/)
            out = out "\\fB" inline(substr(span, 3, length(span) - 4)) "\\fR"
        else if (span ~ /^\*/)
            out = out "\\fI" inline(substr(span, 2, length(span) - 2)) "\\fR"
        else
            out = out inline(substr(span, 2, index(span, "](") - 2))
    }
    return out literal(text, 0)
}

function put(line) {
    print (line ~ /^[.']/ ? "\\&" : "") line
}

function trim(text) {
    sub(/^[ \t]+/, "", text)
    sub(/[ \t]+$/, "", text)
    return text
}

# Lines are joined first, since a span may cross them.
function flush() {
    if (pending != "" && section == "NAME" && match(pending, / - /))
        put(substr(pending, 1, RSTART) "\\- " inline(substr(pending, RSTART + 3)))
    else if (pending != "")
        put(inline(pending))
    pending = ""
}

function start(macro) {
    flush()
    if (macro != ".PP" || !after_heading)
        print macro
    after_heading = 0
}

# Fills cells[1..n] and returns n. "\|" is a bar within a cell.
function split_row(row, cells,    n, i) {
    gsub(/\\\|/, "\001", row)
    sub(/^\|/, "", row)
    sub(/\|[ \t]*$/, "", row)
    n = split(row, cells, "|")
    for (i = 1; i <= n; i++) {
        gsub("\001", "|", cells[i])
        cells[i] = trim(cells[i])
    }
    return n
}

BEGIN {
    roff["\\"] = "\\e"
    roff["-"] = "\\-"
    roff["'"] = "\\(aq"
    roff["`"] = "\\(ga"
    roff["^"] = "\\(ha"
    roff["~"] = "\\(ti"
}

/^```/ {
    if (in_code) {
        print ".EE\n.RE"
    } else {
        start(".PP")
        print ".RS " (section == "SYNOPSIS" ? 0 : 4) "\n.EX"
    }
    in_code = !in_code
    next
}

in_code {
    put(literal($0, 1))
    next
}

/^\|/ {
    if (++rows == 1)
        split_row($0, titles)
    if (rows <= 2)
        next
    count = split_row($0, cells)
    start(".TP")
    put(cells[1] == "" ? "\\&" : inline(cells[1]))
    written = 0
    for (i = 2; i <= count; i++) {
        if (cells[i] == "")
            continue
        if (written++)
            print ".br"
        put(inline((i < count && titles[i] != "" ? titles[i] ": " : "") cells[i]))
    }
    next
}

{ rows = 0 }

/^# / {
    split($2, title, /[()]/)
    printf ".TH %s %s %s \"fcgilimit %s\"\n", toupper(title[1]), title[2], date, version
    print ".nh\n.ad l"
    next
}

/^##+ / {
    text = inline(substr($0, length($1) + 2))
    if ($1 == "##")
        section = text
    start(($1 == "##" ? ".SH " : ".SS ") text)
    after_heading = 1
    next
}

/^ *([-*]|[0-9]+\.) / {
    start(".IP " ($1 ~ /^[0-9]/ ? $1 " 4" : "\\(bu 2"))
    pending = trim(substr(trim($0), length($1) + 1))
    next
}

NF == 0 {
    flush()
    next
}

{
    if (pending == "")
        start(".PP")
    pending = pending (pending == "" ? "" : " ") trim($0)
}

END { flush() }
