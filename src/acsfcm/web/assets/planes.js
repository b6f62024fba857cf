// Planes of numbers, as `pictures.py` encodes them, and how they are drawn over a photo.

/** `box` is the part of the picture that the plane covers, as [x, y, width, height]. */
export async function decodePlane({ width, height, data }, box) {
  const text = atob(data);
  const packed = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) packed[i] = text.charCodeAt(i);
  const stream = new Response(packed).body.pipeThrough(new DecompressionStream("deflate"));
  const bytes = await new Response(stream).arrayBuffer();
  const Values = { 1: Uint8Array, 2: Uint16Array, 4: Uint32Array }[bytes.byteLength / (width * height)];
  return { width, height, box, values: new Values(bytes) };
}

/** The value at a point of the picture; undefined outside the plane. */
export function valueAt({ width, height, box, values }, [x, y]) {
  const column = Math.floor(((x - box[0]) * width) / box[2]);
  const row = Math.floor(((y - box[1]) * height) / box[3]);
  return column >= 0 && column < width ? values[row * width + column] : undefined;
}

/** A colour such as "#2f6fdf", as one pixel of an ImageData. */
export function pixel(colour, opacity) {
  const [red, green, blue] = [1, 3, 5].map((at) => parseInt(colour.slice(at, at + 2), 16));
  return (red | (green << 8) | (blue << 16) | (Math.round(255 * opacity) << 24)) >>> 0;
}

/** A canvas of a plane of bytes, in which `pixelOf(value)` gives each pixel. */
export function planeImage({ width, height, values }, pixelOf) {
  const table = Uint32Array.from({ length: 256 }, (_, value) => pixelOf(value));
  const image = new ImageData(width, height);
  const pixels = new Uint32Array(image.data.buffer);
  for (let i = 0; i < pixels.length; i++) pixels[i] = table[values[i]];
  const canvas = new OffscreenCanvas(width, height);
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas;
}

const mutedPhotos = new WeakMap();

/** A photo half-way to grey, since a strongly coloured one would drown a tint. */
export function muted(photo) {
  if (!mutedPhotos.has(photo)) {
    const context = new OffscreenCanvas(photo.width, photo.height).getContext("2d");
    context.filter = "saturate(0.45)";
    context.drawImage(photo, 0, 0);
    mutedPhotos.set(photo, context.canvas.transferToImageBitmap());
  }
  return mutedPhotos.get(photo);
}

/** Labels, tinted and outlined at the screen's resolution, so that outlines stay thin at any zoom. */
export class LabelLayer {
  #canvas = new OffscreenCanvas(1, 1);
  #drawnFor = null;

  /** Later planes cover earlier ones. `fills` and `lines` hold a pixel for each label; the last serves the rest. */
  constructor(planes, fills, lines) {
    Object.assign(this, { planes, fills: Uint32Array.from(fills), lines: Uint32Array.from(lines) });
  }

  draw(context, viewer) {
    const [left, top, right, bottom] = viewer.visible;
    const [width, height] = [right - left, bottom - top].map((side) => Math.max(Math.round(side * viewer.scale), 1));
    const area = [left, top, right - left, bottom - top];
    if (this.#drawnFor !== `${area} ${width}`) this.#colour(this.#sample(area, width, height), width, height);
    this.#drawnFor = `${area} ${width}`;
    context.imageSmoothingEnabled = false;
    context.drawImage(this.#canvas, ...area);
  }

  #sample(area, width, height) {
    const labels = new Uint32Array(width * height);
    for (const { box, values, ...size } of this.planes) {
      const places = (count, axis, side) =>
        Int32Array.from({ length: count }, (_, i) => {
          const inPicture = area[axis] + ((i + 0.5) * area[axis + 2]) / count;
          const place = Math.floor(((inPicture - box[axis]) * side) / box[axis + 2]);
          return place < side ? place : -1;
        });
      const columns = places(width, 0, size.width);
      places(height, 1, size.height).forEach((row, y) => {
        const [from, to] = [row * size.width, y * width];
        if (row >= 0) for (let x = 0; x < width; x++) if (columns[x] >= 0) labels[to + x] = values[from + columns[x]];
      });
    }
    return labels;
  }

  #colour(labels, width, height) {
    const { fills, lines } = this;
    const image = new ImageData(width, height);
    const pixels = new Uint32Array(image.data.buffer);
    const last = fills.length - 1;
    for (let y = 0; y < height; y++) {
      const below = y + 1 < height ? width : 0;
      for (let i = y * width, end = i + width - 1; i <= end; i++) {
        const label = labels[i];
        const other = i < end && labels[i + 1] !== label ? labels[i + 1] : labels[i + below];
        pixels[i] = label === other ? fills[Math.min(label, last)] : lines[Math.min(label || other, last)];
      }
    }
    Object.assign(this.#canvas, { width, height });
    this.#canvas.getContext("2d").putImageData(image, 0, 0);
  }
}

/** Labels in their colours; 0 is left out, and darkened. Classes are often speckled, so their outline is subtle. */
export function overlayLayer(planes, colours, areRegions, opacity = 0.42) {
  const fills = colours.map((colour, label) => (label ? pixel(colour, opacity) : pixel("#181818", 0.75)));
  const lines = colours.map((colour) => (areRegions ? pixel("#ffffff", 0.9) : pixel(colour, 0.9)));
  return new LabelLayer(planes, fills, lines);
}
