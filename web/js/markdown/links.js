// What may become a link, and where one ends.

const SAFE_SCHEME = /^(https?:\/\/|mailto:)/i;
const DESTINATION = /\( ?((?:[^\s()]|\([^\s()]{0,256}\)){1,2048})(?: "[^"\n]{0,256}")? ?\)/y;
const CLOSING_PUNCTUATION = ".,:;!?'*_~";

// Null unless the address is absolute and its scheme is safe.
export function linkAttributes(address) {
  if (!SAFE_SCHEME.test(address) || !URL.canParse(address)) return null;
  const { href } = new URL(address);
  return { href, title: href, target: "_blank", rel: "noopener noreferrer" };
}

// Reads the `(address "title")` of a link, if it is at `position`.
export function readDestination(text, position) {
  DESTINATION.lastIndex = position;
  const match = DESTINATION.exec(text);
  return match && { address: match[1].replace(/^<(.*)>$/, "$1"), end: DESTINATION.lastIndex };
}

// Leaves out the punctuation of the sentence around an address.
export function trimAddress(address) {
  let unopened = address.split(")").length - address.split("(").length;
  let end = address.length;
  while (
    CLOSING_PUNCTUATION.includes(address[end - 1]) ||
    (address[end - 1] === ")" && unopened-- > 0)
  )
    end--;
  return address.slice(0, end);
}
