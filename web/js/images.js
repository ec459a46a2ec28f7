// Turns a file into a data URI that the server can decode.

const MAX_MIB = 10;
const SENT_AS_THEY_ARE = ["image/png", "image/jpeg", "image/webp"];

function checkSize(blob) {
  if (blob.size > MAX_MIB * 2 ** 20) throw new Error(`it is over ${MAX_MIB} MiB`);
}

function toPng(bitmap) {
  const canvas = new OffscreenCanvas(bitmap.width, bitmap.height);
  canvas.getContext("2d").drawImage(bitmap, 0, 0);
  return canvas.convertToBlob();
}

function toDataUri(blob) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result);
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(blob);
  });
}

export async function readImage(file) {
  checkSize(file);
  const bitmap = await createImageBitmap(file).catch(() => {
    throw new Error("it is not an image that this browser can read");
  });
  try {
    const blob = SENT_AS_THEY_ARE.includes(file.type) ? file : await toPng(bitmap);
    checkSize(blob);
    return { name: file.name, uri: await toDataUri(blob) };
  } finally {
    bitmap.close();
  }
}
