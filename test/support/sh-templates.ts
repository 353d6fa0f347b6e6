// Pieces of shell scripts, from which templates for `sh` are generated. § is a gap for a value, and … is another piece.

const lines = (text) =>
  text
    .trim()
    .split("\n")
    .map((line) => line.replaceAll("⏎", "\n").replaceAll("⇥", "\t").replaceAll("´", "`").replaceAll("¢", "$"));

/** Each writes its value to $N.out, in any POSIX shell. */
export const keepingText = lines(String.raw`
printf %s § >$N.out
printf %s "§" >$N.out
printf %s '§' >$N.out
printf %s ''"§"'' >$N.out
v=§; printf %s "$v" >$N.out
printf %s "$(printf %s §)" >$N.out
printf %s "$(case x in x) printf %s §;; esac)" >$N.out
printf %s "$(case x in (y|z) :;; *) printf %s "§";; esac)" >$N.out
printf %s "$(echo case >/dev/null)§" >$N.out
for v in §; do printf %s "$v"; done >$N.out
case § in §) printf %s §;; esac >$N.out
f() { printf %s "$1"; }; f § >$N.out
printf %s \⏎ § >$N.out
`);

/** Each runs the piece once, in any POSIX shell. */
export const surroundings = lines(String.raw`
( …⏎)
{ …⏎}
: "$( …⏎)"
: "it's $(: ")"; …⏎) \" ("
: "$(case x in x) …⏎;; esac)"
case "a)" in b) ;; 'a)' | c) …⏎;; esac
case x⏎in⏎ # it's a pattern⏎ x) …⏎esac
if true; then …⏎fi
g() { …⏎}; g
# it's a "comment⏎…
: a#b \' \" $(:)#c; …
: <<END⏎it's "text⏎END⏎…
: <<-\END <<'B C'⏎⇥it's )⏎⇥END⏎"⏎B C⏎…
: <<END⏎one \⏎END⏎it's⏎END⏎…
: ´echo "'"´ ¢{unset:-"}'"} ¢{#N} ¢{N#x}; …
: $((1 << 2)) $(( (1) + 2 )); …
`);

/** In each, bash reads the value a second time, or its quotes are hard to follow. */
export const readingAgain = lines(String.raw`
[[ § -gt 0 ]]
list=(a b); list[§]=c
list=([§]=c)
let n=§
declare -i n=§
n=§; echo $((n + 1))
printf -v § x
read § <<<x
[ -v § ]
eval echo §
bash -c §
trap § EXIT
[[ 1 -eq 1 && ( 0 -lt "§" ) ]]
[[ -v § ]]
list[1 + §]=c
list=(a); unset "list[§]"
list=(a); unset §
declare §=1
declare -a list=§
declare -n name=§; echo $name
f() { local -a list; local list=§; }; f
f() { (( $1 > 0 )); }; f §
f() { let "list[$1]=1"; }; f §
n=§; [[ $n -gt 0 ]]
n=§; echo ¢{!n}
n=§; echo ¢{PWD:n}
n=§; echo "¢{n@P}"
for n in §; do eval "$n"; done
a=§; b="echo $a"; sh -c "$b"
read -r n <<<§; eval $n
f() { eval "$@"; }; f echo §
RANDOM=§
echo $[ § ]
(( § ))
for ((n = §; 0; )); do :; done
echo ¢{list[§]}
echo x >&§
eval "$(echo §)"
echo § | bash
bash <<<§
. <(echo §)
env bash -e -o pipefail -c "echo §"
flock $N.lock -c §
compgen -W §
PS4=§; set -x; :
echo "$(case x in x) echo §;; esac)"
echo "$(function f { case x in x) echo §;; esac; }; f)"
echo "$(ca\⏎se x in x) echo §;; esac)"
echo "$\⏎(echo §)"
echo "¢{unset:-'}" § "'"
echo $'\'' §
: <\⏎<END⏎§⏎END
: <<E\ND⏎§⏎END
: "$(: <<END⏎END)" §⏎END
list[1<<2]=x⏎echo "⏎2]=x⏎§"
[[ a =~ (a|b)#§ ]]
`);

const run = ": >$N.ran";

export const hostile = [
  `$(${run})`,
  `x[$(${run})]`,
  `x[\`${run}\`]`,
  `($(${run}))`,
  run,
  `; ${run}; #`,
  `\n${run}\n`,
  `'; ${run}; '`,
  `"; ${run}; "`,
  `'$(${run})'`,
  `\nEND\n${run}\n`,
];
