// Small values that outlast a reload. Where the browser denies storage they last until then.

const PREFIX = "lathe.v1.";

class Remembered {
  #area;
  #name;
  #value;

  constructor(area, name, initial) {
    this.#area = area;
    this.#name = PREFIX + name;
    this.#value = initial;
    try {
      const stored = JSON.parse(window[area].getItem(this.#name));
      if (stored !== null && typeof stored === typeof initial) this.#value = stored;
    } catch {
      // Denied or damaged, so the initial value stands.
    }
  }

  get() {
    return this.#value;
  }

  // Returns whether the value was stored.
  set(value) {
    this.#value = value;
    try {
      window[this.#area].setItem(this.#name, JSON.stringify(value));
      return true;
    } catch {
      return false;
    }
  }
}

export const inBrowser = (name, initial) => new Remembered("localStorage", name, initial);
export const inTab = (name, initial) => new Remembered("sessionStorage", name, initial);
